#pragma once

#include <string>

#include "hardware/catalog.hpp"
#include "scenario/scenario.hpp"

namespace scalecast {

Names export_formats();

/// The cluster as a launcher's file, with placeholders for the image and the command. Throws an InputError if the
/// format cannot describe it.
std::string export_cluster(const Scenario& scenario, const Catalog& catalog, const std::string& format);

}  // namespace scalecast
