// Include common/os/environment.hpp instead.
#pragma once

#include "common/os/environment.hpp"
