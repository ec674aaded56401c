package main

type pairingCommands struct{}
