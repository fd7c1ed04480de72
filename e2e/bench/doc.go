// Package bench owns the benchmarks behind the agent's figures in docs/performance.md.
package bench
