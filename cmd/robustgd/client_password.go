package main

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

const (
	// minPasswordBits is high because the daemon keeps a plain SHA-256, which whoever has a backup can try at speed.
	// A slow hash would let anybody who can connect use up a gateway's CPU.
	minPasswordBits = 72
	// shortestPassword allows for people, whose characters are far from random.
	shortestPassword = 16
	// sharedBits is the length of a stretch that two random passwords do not share.
	sharedBits = 54
)

var guessable = []string{"password", "passw0rd", "p@ssword", "p@ssw0rd", "administrator", "secret", "qwertyuiop", "qwerty", "asdfghjkl", "changeme", "welcome", "default", "factory", "device", "sensor", "robustgd"}

// passwordJudge refuses factory-made passwords that are plainly not random. No test can show that one is.
type passwordJudge struct{ stretches map[string]bool }

func newPasswordJudge() passwordJudge { return passwordJudge{map[string]bool{}} }

// judge counts only the characters that do not follow from the name, a common word, the password's own start or an earlier password.
func (j passwordJudge) judge(name, password string) error {
	if len(password) > 128 || strings.ContainsFunc(password, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("a password has up to 128 printable ASCII characters")
	}
	perChar, lower := math.Log2(alphabetSize(password)), strings.ToLower(password)
	counts := []byte(strings.Repeat("1", len(password)))
	for _, word := range append([]string{strings.ToLower(name)}, guessable...) {
		if at := strings.Index(lower, word); at >= 0 && len(word) > 4 {
			clear(counts[at : at+len(word)])
		}
	}
	for i := 3; i < len(password); i++ {
		step := func(back int) byte { return password[i-back] - password[i-back-1] }
		if step(0) == step(1) && step(1) == step(2) {
			counts[i] = 0
		}
		if strings.Contains(password[:i], password[i-3:i+1]) {
			clear(counts[i-1 : i+1])
		}
	}
	for at, length := 0, int(math.Ceil(sharedBits/perChar)); at+length <= len(password); at++ {
		if j.stretches[password[at:at+length]] {
			clear(counts[at : at+length])
		}
		j.stretches[password[at:at+length]] = true
	}
	if len(password) < shortestPassword || perChar*float64(strings.Count(string(counts), "1")) < minPasswordBits {
		return fmt.Errorf("the password of %s is too easy to guess, or is like an earlier one: "+
			"give 16 random letters and digits or 32 hexadecimal digits, or leave it empty to have one made", name)
	}
	return nil
}

func alphabetSize(password string) (size float64) {
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	switch {
	case strings.Trim(password, digits+" -:") == "":
		return 10
	case strings.Trim(password, digits+"abcdef-:") == "", strings.Trim(password, digits+"ABCDEF-:") == "":
		return 16
	case strings.Trim(password, digits+lower+upper) != "":
		size = 10 // the signs that people use
	}
	for _, class := range []string{digits, lower, upper} {
		if strings.ContainsAny(password, class) {
			size += float64(len(class))
		}
	}
	return size
}
