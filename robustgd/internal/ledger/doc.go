// Package ledger keeps a model's account of corruption: how much there is evidence of, who sent it, and whether
// that is within the declared budget.
//
// Each round is charged an amount c, and spent is the p-norm of the charges so far. It is compared with the budget
// b(n) = scale·n^exponent after n steps. A charge is exact where a trusted reference gradient allows, and otherwise
// rests on package evidence, so zero spent does not prove a clean fleet.
//
// The ledger also decides who is a suspect, who is quarantined and whether the model was harmed, and raises the alerts on them.
package ledger
