// Whether the activations that runs are to save will fit on the disk.
#pragma once

#include <optional>
#include <vector>

#include "study/folder.hpp"
#include "study/job.hpp"

namespace depthscope::study {

// What a run that is not complete has still to write of its activations.
double activation_bytes_left(const Job& job, const Folder& folder);

// On the file system that the folder is or will be on; nothing if the system does not say.
std::optional<double> free_bytes(const Folder& folder);

// Throws an InputError that gives the size needed and the size that is free.
void require_disk_space(const std::vector<Job>& jobs, const Folder& folder);

// Like size_text, for sizes that may be beyond an integer.
std::string disk_size_text(double bytes);

}  // namespace depthscope::study
