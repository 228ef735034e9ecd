#pragma once

// What a worker's lane says to its server:
//   pull  Request, then the ids for each sparse piece   ->  the step to work on, then each piece's values
//   push  Request, then each piece's ids if sparse, and its values  ->  the same step, as the acknowledgement

#include "model/operation.hpp"

namespace scalecast {

struct Request {
  static constexpr Count finished = -1;  ///< In place of a task: the lane has no more.

  Count task = finished;  ///< Its place in the plan.
  Count step = 0;
};

}  // namespace scalecast
