"""The user's code, as statements with their scopes, loops and data flow."""
