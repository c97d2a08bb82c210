package dies

import (
	"syscall"
	"testing"
)

func TestFirst(t *testing.T) {}
func TestExit(t *testing.T)  { syscall.Exit(0) }
func TestNever(t *testing.T) {}
