// The stages of rfDispatch and rfCombine. Between a send half and its receive half the ranks
// compare their calls, which on one node also says that all have sent.
#pragma once

#include "executor/stage.hpp"
#include "stages/experts_arguments.hpp"

namespace rf::stages {

// The caller has checked the exchange's buffers, and lists them in the stage.
/// Goes before the comparison of a receive half that is a call of its own. Were it out of turn, its
/// header would tell peers of a send that never was.
Stage check_turn(const Exchange& exchange);
Stage dispatch_send(const Exchange& exchange);
Stage dispatch_recv(const Exchange& exchange);
Stage combine_send(const Exchange& exchange);
Stage combine_recv(const Exchange& exchange);

}  // namespace rf::stages
