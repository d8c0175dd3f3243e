pub fn abort_uploads() {}
