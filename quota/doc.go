// Package quota counts requests per client and says which are over a rate.
//
// A [Limiter] admits no more than its limit in any window of one period, and
// refused requests do not count. It keeps its counts in bounded memory, can
// share them with a [Fleet], or can leave the counting to any store of
// github.com/ulule/limiter. When a fleet or a store fails, local limits apply.
package quota
