"""Plain records and small tools that every other layer uses. Nothing here fits or reads."""
