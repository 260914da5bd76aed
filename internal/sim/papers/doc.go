// Package papers reruns the experiments of the papers behind robustgd, on the optimizers that the
// daemon uses. Every experiment draws from a fixed [Stream], so its results can be reproduced anywhere.
//
// An experiment is a struct of settings with a Run method. Run refuses bad settings with a
// [setting.Error], and reports to a [Progress], which can also stop it.
package papers
