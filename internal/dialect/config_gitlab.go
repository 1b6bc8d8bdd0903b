package dialect

// gitLabSections returns the top-level sections that GitLab's registry adds or has in a shape of its own.
func gitLabSections() []*Field {
	all := []*Field{
		parameters("log"), parameters("database"), parameters("redis"), parameters("gc"),
		parameters("reporting"), parameters("profiling"), parameters("rate_limiter"),
	}
	for _, f := range all {
		f.in(gitLab)
	}
	return all
}
