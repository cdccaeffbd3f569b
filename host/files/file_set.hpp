// Files of one folder that make sense only together, such as a model and its vocabulary.
#pragma once

#include <string>
#include <vector>

#include "host/core/function_ref.hpp"

namespace opdock::host {

// `write` fills an empty draft folder, whose files then take the place of those of the same names
// in `folder`. The `obsolete` ones go too, unless they are written again; other files stay. However
// the process ends, the folder shows all the old files or all the new ones.
void replace_files(const std::string& folder, FunctionRef<void(const std::string& draft)> write,
                   const std::vector<std::string>& obsolete = {});

// Tidies up after a replace_files that was killed. What the folder shows does not change.
void finish_replacing_files(const std::string& folder);

// Calls `read`, which reads `path` and others of its set, until no replacement has come between.
void read_files(const std::string& path, FunctionRef<void()> read);

// The files in a folder and its subfolders, relative to it.
std::vector<std::string> files_below(const std::string& folder);

}  // namespace opdock::host
