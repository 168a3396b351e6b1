"""Stan programs, through CmdStan."""
