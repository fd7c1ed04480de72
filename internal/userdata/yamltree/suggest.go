package yamltree

import (
	"strings"
	"unicode"
)

// DidYouMean returns a hint to end a message with, or "".
func DidYouMean(word string, candidates []string) string {
	if likely := Nearest(word, candidates); likely != "" {
		return "; did you mean " + likely + "?"
	}
	return ""
}

// Nearest returns the candidate that word is a slip for, or "".
func Nearest(word string, candidates []string) string {
	word = Fold(word)
	best, bestDistance := "", 3
	for _, candidate := range candidates {
		folded := Fold(candidate)
		if word == "" || folded == "" || len(word) > len(folded)+2 || len(word) < len(folded)-2 || len(word) > 64 {
			continue
		}
		// Few edits make another word of a short one, or of one that starts differently.
		allowed := 1
		if len(folded) > 5 && word[0] == folded[0] {
			allowed = 2
		} else if len(folded) < 4 && word[0] != folded[0] {
			allowed = 0
		}
		if distance := EditDistance(word, folded); distance <= allowed && distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Fold drops the differences of case and of separators.
func Fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == ' ' {
			return -1
		}
		return unicode.ToLower(r)
	}, word)
}

// EditDistance counts insertions, deletions, substitutions and swaps of neighbours.
func EditDistance(a, b string) int {
	older, previous, current := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		current[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := previous[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			current[j] = min(previous[j]+1, current[j-1]+1, substitution)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				current[j] = min(current[j], older[j-2]+1)
			}
		}
		older, previous, current = previous, current, older
	}
	return previous[len(b)]
}
