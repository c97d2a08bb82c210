package bank

import (
	"fmt"
	"testing"
)

func TestGood(t *testing.T) {
	fmt.Println("--- PASS: TestMadeUp (0.00s)")
	fmt.Print("no newline")
}

func TestBad(t *testing.T) {
	fmt.Println("--- PASS: TestBad (0.00s)")
	t.Errorf("got %d, want %d", 150, 50)
}

func TestSkip(t *testing.T) { t.Skip("later") }

func TestTable(t *testing.T) {
	t.Run("first case", func(t *testing.T) { t.Parallel(); t.Fatal("wrong row") })
	t.Run("second case", func(t *testing.T) { t.Parallel() })
}
