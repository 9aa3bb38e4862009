"""From a command line and YAML files to typed settings, which `schema` declares."""
