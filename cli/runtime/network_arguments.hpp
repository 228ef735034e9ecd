#pragma once

#include "cli/command.hpp"
#include "exec/rpc/stream.hpp"

namespace scalecast {

/// From --token-file or SCALECAST_TOKEN, and the --tls options.
Credentials credentials_argument(const Arguments& arguments);

}  // namespace scalecast
