package config

import (
	"regexp"
	"slices"
	"strings"
)

// Kafka's rule for a topic's name.
const topicRule = "use 1 to 249 letters, digits, dots, hyphens and underscores"

var topicForm = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

func isTopicName(name string) bool {
	return len(name) <= 249 && topicForm.MatchString(name) && name != "." && name != ".."
}

func (s section) topicName(key, name string) {
	s.refuse(!isTopicName(name), key, "%s cannot be a topic's name; %s", quote(name), topicRule)
}

func (sub *Subscription) checkTopics(s section) {
	const longestPattern = 1024
	if !s.atMost("topics", len(sub.Topics), maxTopics) {
		return
	}
	for i, entry := range sub.Topics {
		key := index("topics", i)
		switch {
		case slices.Contains(sub.Topics[:i], entry):
			s.refuse(true, key, "%s is listed twice; keep one", quote(entry))
		case !IsPattern(entry):
			s.refuse(!isTopicName(entry), key, "%s cannot be a topic's name; %s, or begin a pattern with ^", quote(entry), topicRule)
		case !s.refuse(len(entry) > longestPattern, key, "is a pattern of over %d bytes; shorten it", longestPattern):
			_, err := compilePattern(entry)
			s.refuse(err != nil, key, "%v; write the pattern in RE2's syntax, as in ^orders-.*", err)
		}
	}

	switch topic := sub.DeadLetter.Topic; {
	case topic == "":
	case topic == sub.Group+deadLetterSuffix && !isTopicName(topic):
		s.refuse(true, "dead_letter.topic", "the default, %s, cannot be a topic's name; set one, and %s", quote(topic), topicRule)
	default:
		s.topicName("dead_letter.topic", topic)
		s.refuse(slices.Contains(sub.Topics, topic), "dead_letter.topic",
			"%s is also a topic that this subscription reads, so a bad record would go round for ever; choose another", quote(topic))
	}
}

// checkRivals refuses subscriptions that cannot be told apart, or that would take partitions from each other.
func (c *Config) checkRivals(top section) {
	for i := range c.Subscriptions {
		sub, s := &c.Subscriptions[i], top.at(index("subscriptions", i))
		for j := 0; j < i && !s.r.full(); j++ {
			other := &c.Subscriptions[j]
			s.refuse(sub.Name == other.Name, "name", "%s is also the name of subscriptions[%d]; give each its own name", quote(sub.Name), j)
			if sub.Group != other.Group {
				continue
			}
			shared := overlap(sub, other)
			s.refuse(shared != "", "topics", "subscriptions[%d] is in the same group and may also read %s, "+
				"so each app would get only some of the records; give each its own group", j, quote(shared))
			s.refuse(c.Kafka.Properties["group.instance.id"] != "", "group",
				"subscriptions[%d] is in the same group with the same group.instance.id, so one would fence the other; give each its own group", j)
		}
	}
}

// overlap returns a name or pattern under which both may read one topic, or "". Two patterns count as
// overlapping unless the literal text that they begin with differs.
func overlap(a, b *Subscription) string {
	var prefixes []string
	for _, entry := range b.Topics {
		if IsPattern(entry) {
			prefixes = append(prefixes, literalPrefix(entry))
		} else if a.Matches(entry) {
			return entry
		}
	}
	for _, entry := range a.Topics {
		if !IsPattern(entry) {
			if b.Matches(entry) {
				return entry
			}
			continue
		}
		own := literalPrefix(entry)
		if slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(p, own) || strings.HasPrefix(own, p) }) {
			return entry
		}
	}
	return ""
}

func literalPrefix(entry string) string {
	pattern, err := compilePattern(entry[1:])
	if err != nil {
		return ""
	}
	prefix, _ := pattern.LiteralPrefix()
	return prefix
}

// outlet is a topic to which a subscription writes, and the key that names it.
type outlet struct{ key, topic string }

func (sub *Subscription) outlets() []outlet {
	outlets := []outlet{{"dead_letter.topic", sub.DeadLetter.Topic}}
	for i, rule := range sub.Rules {
		if rule.Then == Forward {
			outlets = append(outlets, outlet{index("rules", i) + ".topic", rule.Topic})
		}
	}
	return outlets
}

// checkLoops refuses a way, by forwards and dead letters, from a subscription back to itself.
func (c *Config) checkLoops(top section) {
	done := map[int]bool{}
	var trail []int
	var follow func(i int)
	follow = func(i int) {
		trail = append(trail, i)
		sub, s := &c.Subscriptions[i], top.at(index("subscriptions", i))
		for n, out := range sub.outlets() {
			s.refuse(n > 0 && sub.deadLetters[out.topic], out.key, "%s is a dead-letter topic; use then: dead_letter, or another topic", quote(out.topic))
			for j := range c.Subscriptions {
				if done[j] || s.r.full() || !c.Subscriptions[j].Matches(out.topic) {
					continue
				}
				if at := slices.Index(trail, j); at >= 0 {
					s.refuse(true, out.key, "records written to %s would go round for ever (%s); choose another topic, or stop reading this one",
						quote(out.topic), c.describeLoop(trail[at:]))
				} else {
					follow(j)
				}
			}
		}
		trail, done[i] = trail[:len(trail)-1], true
	}
	for i := range c.Subscriptions {
		if !done[i] {
			follow(i)
		}
	}
}

func (c *Config) describeLoop(loop []int) string {
	var names []string
	for _, i := range loop {
		names = append(names, c.Subscriptions[i].Name)
	}
	return strings.Join(append(names, names[0]), " → ")
}
