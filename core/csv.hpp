#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/document.hpp"

namespace scalecast {

/// One mapping a row, from the header's names to the cells that are not empty. Takes commas, semicolons or tabs, and
/// skips blank lines and those that start with "#". Beside semicolons or tabs, "1,5" is 1.5. What stands above the first
/// line with one of `key_columns` is a title. The limits are 1,000,000 rows and 200 columns.
std::vector<Node> parse_csv(std::string_view text, const std::string& file,
                            const std::vector<std::string>& key_columns = {});

/// One line of CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace scalecast
