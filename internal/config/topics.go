package config

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// IsPattern reports whether an entry of Subscription.Topics is a pattern and not a name.
func IsPattern(entry string) bool { return strings.HasPrefix(entry, "^") }

// Matches reports whether the subscription reads the topic. A pattern never matches a dead-letter topic,
// whether configured here or ending in .dlq, nor one of Kafka's own, which begin with two underscores.
func (s *Subscription) Matches(topic string) bool {
	if slices.Contains(s.Topics, topic) {
		return true
	}
	if topic == s.DeadLetter.Topic || s.deadLetters[topic] ||
		strings.HasSuffix(topic, deadLetterSuffix) || strings.HasPrefix(topic, "__") {
		return false
	}
	return slices.ContainsFunc(s.Topics, func(entry string) bool {
		if !IsPattern(entry) {
			return false
		}
		pattern, err := compilePattern(entry)
		return err == nil && pattern.MatchString(topic)
	})
}

// patterns caches by text, so that a Subscription stays plain data that callers may copy and change.
var patterns sync.Map

func compilePattern(text string) (*regexp.Regexp, error) {
	if cached, ok := patterns.Load(text); ok {
		return cached.(*regexp.Regexp), nil
	}
	pattern, err := regexp.Compile(text)
	if err == nil {
		patterns.Store(text, pattern)
	}
	return pattern, err
}
