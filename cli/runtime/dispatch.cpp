#include <map>

#include "cli/handlers.hpp"

namespace scalecast {

int runtime_command(const Arguments& arguments) {
  static const std::map<std::string, int (*)(const Arguments&)> handlers = {};
  return handlers.at(arguments.words.at(1))(arguments);
}

}  // namespace scalecast
