// Package risk measures and designs for the spread of the gap f(x) − f* under Gaussian gradient noise.
//
// Its main measure is the entropic value at risk (EV@R): a level that the gap exceeds with probability
// at most a given tail. [Quadratic] gives exact figures from a Hessian's eigenvalues. [Noise] gives
// bounds that hold on every smooth, strongly convex function. [PublishedQuadratic] and
// [PublishedGeneral] repeat the grid searches of Can and Gürbüzbalaban, "Entropic Risk-Averse
// Generalized Momentum Methods"; for a design to run, prefer [optim.RiskAverse].
package risk
