// Package cluster lets several daemons share their models through one JetStream stream. JetStream does the
// consensus; this package only reads, and writes by compare-and-set.
//
// The stream keeps the last message of each subject:
//
//	robustgd-state.MODEL.lease        the daemon that leads the model, written again twice a second
//	robustgd-state.MODEL.head         the snapshot, or the blob that holds it, and the blobs of alerts and checkpoints
//	robustgd-state.MODEL.part.BLOB.N  the pieces of a blob
//
// Safety rests on the head alone, and on no clock:
//
//  1. A new leader reads the head and writes it again, which makes every later write of an older leader fail.
//  2. A blob counts only once the head names it. Its name starts with the writer's term, so no leader can write
//     over another's.
//  3. A write that fails may yet have been committed, so it is never tried again. It ends the term, and the
//     next leader, perhaps the same daemon, reads what came of it.
//
// The lease decides who tries to lead, and silences a leader before another can take over. It needs only that
// the daemons' monotonic clocks run at about the same rate.
package cluster
