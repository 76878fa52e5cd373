package config

import "slices"

func (c *Config) check(r *report) {
	if len(c.Kafka.Brokers) == 0 {
		r.add("kafka.brokers", "is required; list the brokers, as in localhost:9092")
	}
	for i := range c.Subscriptions {
		s, path := &c.Subscriptions[i], index("subscriptions", i)
		for key, missing := range map[string]bool{"topics": len(s.Topics) == 0, "group": s.Group == "", "target.url": s.Target.URL == ""} {
			if missing && !slices.Contains(r.source.Optional, key) {
				r.add(join(path, key), "is required")
			}
		}
		if _, err := parseEndpoint(s.Target.URL); err != nil && s.Target.URL != "" {
			r.add(path+".target.url", "%v", err)
		}
	}
}
