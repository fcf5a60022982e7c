package main

type sampleCommand struct{}
