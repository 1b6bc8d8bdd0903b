// Package project holds only tests: of the direction of imports, and of the docs against the code.
package project
