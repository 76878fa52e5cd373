package config

// Parse reads a file's content. The name is for errors.
func Parse(name string, data []byte) (*Config, error) { return Source{File: name}.parse(data) }
