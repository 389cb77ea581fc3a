// What a program links on this host. None of its code is run.
#pragma once

#include "common/os/environment.hpp"

namespace xrun::doctor {

bool is_regular_file(const std::string& path);

// The start of an ELF file holds its build id, so this tells builds apart without reading
// gigabytes.
std::string describe_file(const std::string& path);

// Nothing for a static program.
std::optional<std::string> loader_of(const std::string& path);

// The words of its #! line. Nothing for an ELF file.
std::optional<std::vector<std::string>> script_line_of(const std::string& path);

// The file of each library that an ELF file needs, by name. Empty for one that is not found.
std::map<std::string, std::string> libraries_of(const std::string& path,
                                                const Environment& environment);

// Why it could not start here, if that is so.
std::optional<std::string> probe_file(const std::string& name, const std::string& path,
                                      const Environment& environment);

}  // namespace xrun::doctor
