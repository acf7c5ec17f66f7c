#include "base/utf8.hpp"

#include <boost/locale/utf.hpp>

namespace depthscope {

std::string valid_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string valid;
  for (auto next = text.begin(); next != text.end();) {
    const auto start = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) {
      valid += "\uFFFD";
      next = start + 1;
    } else {
      valid.append(start, next);
    }
  }
  return valid;
}

}  // namespace depthscope
