import weakref

from jumar.checkpoints.stores.session_lock import SessionLock


def test_nothing_keeps_a_lock_that_is_released(tmp_path):
    lock = SessionLock(tmp_path)
    lock.release()
    kept = weakref.ref(lock)
    del lock
    assert kept() is None
