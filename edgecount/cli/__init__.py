"""One module per command. Each imports the heavy libraries only once it runs."""
