package main

type keysCommand struct{}
