// Package yamltree owns YAML values that remember where they were written: parsing
// them from text within a budget, and the findings that point at their lines.
package yamltree
