-- Orthanc sends mammography to Fourview, and does not send Fourview's reports back.
-- In orthanc.json:
--   "LuaScripts": ["/etc/orthanc/route-to-fourview.lua"],
--   "DicomModalities": {"fourview": ["FOURVIEW", "127.0.0.1", 11112]}

local NODE = "fourview"

-- The titles of rejection notes (PS3.16 CID 7010), which withdraw images and their results.
local REJECTIONS = { ["113001"] = true, ["113037"] = true, ["113038"] = true }

local function text(value)
  return type(value) == "string" and value:upper():match("^%s*(.-)%s*$") or ""
end

local function is_wanted(tags)
  local modality = text(tags.Modality)
  if text(tags.Manufacturer) == "FOURVIEW" then
    return false
  elseif modality == "KO" then
    local title = (tags.ConceptNameCodeSequence or {})[1] or {}
    return REJECTIONS[text(title.CodeValue)] == true
  end
  -- Tomosynthesis is MG too. It is not scored, but the node must know of it to withhold `low`.
  return modality == "MG"
end

-- Each image goes as it arrives, so that the node works while the next is being taken.
function OnStoredInstance(instance, tags)
  if is_wanted(tags) then
    SendToModality(instance, NODE)
  end
end
