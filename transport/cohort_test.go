package transport

import (
	"slices"
	"strings"
	"testing"

	"github.com/robustgd/robustgd/refusal"
)

func TestABadCohortIsRefused(t *testing.T) {
	for text, want := range map[string]refusal.Code{
		``:                                 refusal.Malformed,
		`{"round": 7}`:                     refusal.Malformed,
		`{"clients": ["a"]}`:               refusal.Malformed,
		`{"round": 7, "clients": "a"}`:     refusal.Malformed,
		`{"round": 7, "clients": ["a.b"]}`: refusal.Malformed,
		`{"round": 7, "clients": [""]}`:    refusal.Malformed,
		`{"round": 7, "clients": [` + strings.Repeat(`"a",`, maxCohort) + `"a"]}`: refusal.TooLarge,
		strings.Repeat(" ", MaxCohortBytes+1):                                     refusal.TooLarge,
	} {
		if _, why := ParseCohortList([]byte(text)); why == nil || why.Code != want {
			t.Errorf("%.60q: got %v, want %s", text, why, want)
		}
	}
}

func TestOnlyARelayMayNameACohort(t *testing.T) {
	for _, role := range Roles {
		allowed := Enrolment{Name: "x", Role: role}.Permissions(nil).Publish
		if may := slices.Contains(allowed, Cohort.ClientSubject("*", "x")); may != (role == RoleRelay) {
			t.Errorf("%s: %t", role, may)
		}
	}
}
