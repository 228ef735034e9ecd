#pragma once

#include "cli/command.hpp"

namespace scalecast {

Command measure();

}  // namespace scalecast
