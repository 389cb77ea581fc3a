#pragma once

#include <string>
#include <string_view>

namespace xrun::doctor {

// For what xrun, ssh, srun or qrsh said about a job. The first phrase that occurs wins.
std::string remedy_for(std::string_view message, std::string_view otherwise);

}  // namespace xrun::doctor
