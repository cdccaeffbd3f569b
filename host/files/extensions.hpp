// The extensions of file names, by which other programs tell a file's format.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace opdock::host {

// In lower case, with its dot.
std::string extension_of(const std::string& path);

// Before `contents`, such as "a bundle", is written: refuses a name that promises another format.
// `own` are the well-known extensions that do fit, the usual one first.
void refuse_foreign_extension(const std::string& path, std::string_view contents,
                              std::initializer_list<std::string_view> own);

}  // namespace opdock::host
