package main

type vaultCommands struct{}
