"""What an agent's author writes with: `@subject`, `@agent`, `Team` and `Context`."""
