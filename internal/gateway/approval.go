package gateway

import (
	"context"

	"github.com/legate/legate/internal/wire"
)

type claim struct{}

func (*Gateway) gate(context.Context, *call) error {
	return &refusal{step: StepApproval, status: "denied", words: "This call needs a person's approval, which it does not have."}
}

func (*Gateway) settle(context.Context, *call, wire.Object, error) {}

func approvalTools() []builtin { return nil }
