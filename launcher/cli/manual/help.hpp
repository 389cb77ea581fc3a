// The texts of --help and its kin, and the parts that the man page shares with them.
#pragma once

#include "launcher/cli/options/own_options.hpp"

namespace xrun {

inline constexpr std::string_view help_examples =
    R"(  xrun -np 8 train                  8 ranks on this machine
  xrun -H node1:4,node2:4 train     over ssh
  xrun train                        in a Slurm or SGE script: every slot
  xrun -np 1 server : -np 7 worker  two programs in one job
)";

// Its text, and its default if `option` belongs to choices that nothing has changed.
std::string describe_option(const OwnOption& option);

std::string brief_help();
std::string full_help();
std::string migrating_help();

}  // namespace xrun
