#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/units.hpp"

namespace scalecast {

/// The whole file. Throws an InputError if it cannot be read or is larger than `limit`.
std::string read_file(const std::string& path, Bytes limit);
/// The same, through `decode_text`.
std::string read_text(const std::string& path, Bytes limit = mib(64));

/// Replaces `path` in one step, so that a failure leaves the old file whole.
void write_file(const std::string& path, std::string_view content);

/// Throws an InputError if `output` is one of `inputs` under any name, or cannot be written. Call it before long work.
void check_output_path(const std::string& output, const std::vector<std::string>& inputs);

/// `path` as seen from the folder that holds `file`.
std::string beside(const std::string& file, const std::string& path);

/// The running program's own file.
std::string own_program();
/// A helper program or module: in `libexec/` beside the built program, or where it is installed. Empty if absent.
std::string find_helper(const std::string& name);

}  // namespace scalecast
