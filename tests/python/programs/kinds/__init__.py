"""The recipes. Each takes a `Draft` and draws one kind of program into it."""
