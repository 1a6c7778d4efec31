// Numbers and lists as people read them.
#pragma once

#include <string>
#include <vector>

namespace info {

std::string fixed(double value, int decimals = 1);
/// Such as "1 GPU" and "8 GPUs".
std::string counted(size_t count, const std::string &noun);
/// Such as "512 KiB". The size must be a whole number of its unit.
std::string size_name(size_t bytes);
std::string joined(const std::vector<std::string> &words, const std::string &between);

} // namespace info
