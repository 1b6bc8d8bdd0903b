// Package configoracle holds tests that compare the gate's config loader with Distribution's own parser and programs.
package configoracle
