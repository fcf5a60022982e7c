package main

type versionCommand struct{}
