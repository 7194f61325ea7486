// Package cache keeps entries on a chain of tiers.
package cache
