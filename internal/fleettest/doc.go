// Package fleettest holds only tests. They run several Shields as one fleet, through their
// public API and HTTP handlers, on real redis-server processes.
//
// They assert order and outcome, so that a busy machine can't fail them. With -v they also log
// how long things took.
package fleettest
