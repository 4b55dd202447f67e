"""Teams as TOML files."""
