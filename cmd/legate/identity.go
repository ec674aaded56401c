package main

type identityCommands struct {
	Host hostCommands `cmd:"" help:"Manage the applications that run agents for their own users."`
	Keys keysCommands `cmd:"" help:"List and rotate the keys that sign tokens."`
}
